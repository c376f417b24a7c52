engine = declare_dependency(
  link_with: static_library('engine',
    'catalog.c', 'draft.c', 'gate.c', 'journal.c', 'lock.c', 'migration.c', 'names.c', 'patch.c', 'replacement.c',
    'patch_list.c', 'patchset.c', 'transfer.c', 'plan.c',
    'program.c', 'command.c', 'rebase.c', 'records.c', 'records_v1.c', 'redirects.c', 'commit.c', 'revert.c', 'id_list.c', 'allocation.c',
    'selftest.c', 'snapshot.c', 'substitute.c', 'temporary.c', 'wait.c', 'wait_state.c', 'wait_records.c',
    dependencies: [backend, compiler, xxhash]),
  dependencies: [backend, compiler])
