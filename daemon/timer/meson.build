timer = declare_dependency(
  link_with: static_library('timer',
    'comparison.c', 'labels.c', 'pace.c', 'profile.c', 'recorded.c', 'recorder.c', 'stamp_log.c',
    'stamped.c', 'statistics.c', 'timer.c',
    dependencies: prober),
  dependencies: prober)
