subdir('sim')

# Linked by the library's name alone: no run path leads to the simulated driver, so these
# programs get the real one unless LD_LIBRARY_PATH says otherwise.
uses_libcuda = {
  'dependencies': [cuda_headers, dl, threads],
  'link_args': ['-Wl,-L' + meson.current_build_dir() / 'sim', '-Wl,-lcuda'],
  'link_depends': custom_target(output: 'sim.stamp', depends: sim, command: ['touch', '@OUTPUT@']),
}

subdir('programs')
subdir('unit')
