foreach kind : ['cubin', 'ptx']
  custom_target(output: 'series.' + kind, input: 'series.cu', build_by_default: true,
    command: [nvcc, '-arch=sm_90', '-' + kind, '@INPUT@', '-o', '@OUTPUT@'])
endforeach
executable('series', 'main.c', kwargs: uses_libcuda)
