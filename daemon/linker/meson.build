linker = declare_dependency(
  link_with: static_library('linker',
    'attempt.c', 'attempt_function.c', 'attempt_kernel.c', 'banks.c', 'cargo.c', 'changes.c',
    'fingerprint.c', 'graft.c', 'host.c', 'inlined.c', 'install.c', 'launch_code.c', 'needs.c',
    'operand.c', 'pick.c', 'pointers.c', 'project.c', 'reach.c', 'services.c', 'subjects.c',
    'unit.c',
    dependencies: compiler),
  dependencies: compiler)
