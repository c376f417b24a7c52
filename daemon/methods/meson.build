methods = declare_dependency(
  link_with: static_library('methods',
    'assemble.c', 'attach.c', 'baseline.c', 'captures.c', 'catch.c', 'code.c', 'reports.c', 'daemon.c', 'data.c', 'database.c',
    'disassemble.c', 'dispatch.c', 'call.c', 'params.c', 'doctor.c',
    'edit.c', 'files.c', 'group.c', 'kernels.c', 'launches.c', 'nan.c', 'patches.c',
    'patchfile.c', 'probes.c', 'replace.c', 'save.c', 'status.c',
    'sweep.c', 'timing.c', 'top.c', 'trace.c', 'trial_values.c', 'try.c',
    'triton.c', 'triton_source.c', 'unsaved.c', 'values.c', 'waiting.c',
    dependencies: [proto, change]),
  dependencies: [proto, change])
