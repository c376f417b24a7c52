finder = declare_dependency(
  link_with: static_library('finder',
    'event_log.c', 'catch.c', 'cause.c', 'dataflow.c', 'exits.c', 'fault_address.c', 'nan.c',
    'reading.c', 'reals.c', 'nan_probe.c', 'monitor.c', 'watch.c',
    dependencies: timer),
  dependencies: timer)
