engine = declare_dependency(
  link_with: static_library('engine',
    'catalog.c', 'draft.c', 'gate.c', 'journal.c', 'lock.c', 'migration.c', 'names.c', 'patch.c',
    'patch_list.c', 'patchset.c', 'plan.c',
    'program.c', 'rebase.c', 'records.c', 'records_v1.c', 'redirects.c', 'revert.c', 'allocation.c',
    'selftest.c', 'snapshot.c', 'substitute.c', 'temporary.c', 'wait.c', 'wait_records.c',
    dependencies: [backend, compiler, xxhash]),
  dependencies: [backend, compiler])
