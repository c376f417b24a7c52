foreach name : ['bind', 'heap', 'kernels', 'loader', 'main', 'memo', 'protocol', 'records', 'recover',
                'replace', 'target', 'tiles', 'toolchain', 'values', 'variants']
  configure_file(input: name + '.py', output: name + '.py', copy: true,
    install_dir: private_dir / 'daemon/triton')
endforeach
