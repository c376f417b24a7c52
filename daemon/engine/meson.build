engine_needs = [driver, libelf, libmd, demangler]
engine = declare_dependency(
  link_with: static_library('engine',
    'catalog.c', 'cubin.c', 'cubin_edit.c', 'draft.c', 'encode.c', 'gate.c', 'journal.c',
    'mangling.c', 'names.c', 'object.c', 'offline.c', 'patch.c', 'patchset.c', 'plan.c',
    'program.c', 'rebase.c', 'records.c', 'relocation.c', 'revert.c', 'room.c',
    'selftest.c', 'substitute.c',
    dependencies: engine_needs),
  dependencies: engine_needs)
