timer = declare_dependency(
  link_with: static_library('timer',
    'contest.c', 'statistics.c', 'timer.c',
    dependencies: prober),
  dependencies: prober)
