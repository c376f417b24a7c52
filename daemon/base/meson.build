base_library = static_library('base',
  'base.c', 'progress.c', 'cancel.c', 'child.c', 'error.c', 'file.c', 'nvcc_environment.c', 'procfs.c',
  'random.c', 'system.c', 'text.c', 'words.c',
  include_directories: includes, dependencies: threads)
base = declare_dependency(link_with: base_library, include_directories: includes,
  dependencies: threads)
