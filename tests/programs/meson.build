# For the simulated driver and any sm_90 GPU; other GPUs compile the PTX when they load it.
modules = []
foreach name, source : {
  'kernels': ['kernels.cu'],
  'calls': ['calls.cu'],
  'signatures': ['signatures.cu'],
  'plugin1': ['plugin.cu', '-DVALUE=0x100'],
  'plugin2': ['plugin.cu', ['-DVALUE=0x200', '-lineinfo']],
}
  foreach kind : ['cubin', 'ptx']
    modules += custom_target(output: name + '.' + kind, input: source[0],
      depend_files: 'board.h',
      command: [nvcc, '-arch=sm_90', '-' + kind, source.get(1, []), '@INPUT@', '-o', '@OUTPUT@'],
      build_by_default: true)
  endforeach
endforeach

executable('pair_target', 'pair_target.c', kwargs: uses_libcuda)
executable('launch_target', 'launch_target.c', kwargs: uses_libcuda)
executable('load_target', 'load_target.c', kwargs: uses_libcuda)
executable('driver_target', 'driver_target.c', kwargs: uses_libcuda)
custom_target(output: 'runtime_target', input: 'runtime_target.cu',
  depend_files: ['board.h', 'board_map.h', 'kernels.cu'],
  command: [nvcc, '-arch=sm_90', '@INPUT@', '-o', '@OUTPUT@'], build_by_default: true)
executable('self_patcher', 'self_patcher.c', cuda_sources, link_with: base_library,
  include_directories: includes, kwargs: uses_libcuda)
shared_module('slow_debugger', 'slow_debugger.c', override_options: 'b_sanitize=none')
shared_module('ptracer_log', 'ptracer_log.c', override_options: 'b_sanitize=none')
