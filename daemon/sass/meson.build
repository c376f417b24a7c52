sass = declare_dependency(
  link_with: static_library('sass',
    'assembler.c', 'encoding_index.c', 'cache.c', 'control.c', 'descriptor.c', 'encoding_table.c', 'encoding_tables.c', 'effect.c',
    'fatbin.c', 'floats.c', 'form.c', 'directives.c', 'distance.c', 'locate.c', 'nvrtc.c',
    'oracle.c', 'parallel.c', 'reader.c', 'repeats.c', 'samples.c', 'scratch.c', 'search.c',
    'seeds.c', 'source.c', 'standby.c', 'survey.c', 'syntax.c', 'tool_cache.c', 'toolkit.c',
    implicit_include_directories: false, # search.h would hide the C library's
    dependencies: cubin),
  dependencies: [cubin, cc.find_library('m')])

# It is loaded into nvdisasm, which no sanitizer may get into.
shared_module('cudalive-standby', 'standby_library.c', include_directories: includes,
  implicit_include_directories: false, override_options: 'b_sanitize=none',
  install: true, install_dir: private_dir)
