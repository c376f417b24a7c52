linker = declare_dependency(
  link_with: static_library('linker',
    'attempt.c', 'attempt_function.c', 'attempt_kernel.c', 'banks.c', 'bundle.c', 'payload.c', 'changes.c',
    'definitions.c', 'difference.c', 'fingerprint.c', 'graft.c', 'resident_module.c', 'initial_values.c',
    'inlined.c', 'install.c', 'instances.c', 'evidence.c', 'lambdas.c', 'launch_code.c',
    'launch_kind.c', 'line_table.c', 'name_index.c', 'namesakes.c', 'needs.c', 'operand.c',
    'origin.c', 'own_module.c', 'redirect.c',
    'pick.c', 'pointers.c', 'preview.c', 'project.c', 'strategy.c', 'reach.c', 'services.c', 'sources.c',
    'reshape.c', 'subjects.c', 'unit.c', 'unmatched.c', 'variant.c',
    dependencies: [compiler, engine]),
  dependencies: [compiler, engine])
