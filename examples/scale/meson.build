foreach kind : ['cubin', 'ptx']
  custom_target(output: 'scale.' + kind, input: 'scale.cu', build_by_default: true,
    command: [nvcc, '-arch=sm_90', '-' + kind, '@INPUT@', '-o', '@OUTPUT@'])
endforeach
executable('scale', 'main.c', kwargs: uses_libcuda)
