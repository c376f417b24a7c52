project('cudalive', 'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
fs = import('fs')
add_project_arguments('-D_GNU_SOURCE',
  cc.get_supported_arguments('-Wshadow', '-Wmissing-prototypes', '-Wvla', '-Wformat-security',
                             '-Wno-missing-field-initializers', '-Wno-format-truncation'),
  language: 'c')

# Only NVIDIA's headers are needed to build: the driver is loaded at run time.
nvcc = find_program(get_option('nvcc'), '/usr/local/cuda/bin/nvcc', required: false)
toolkits = nvcc.found() ? [fs.parent(fs.parent(nvcc.full_path()))] : []
header_folders = get_option('toolkit_headers')
foreach root : toolkits + ['/usr/local/cuda', '/opt/cuda', '/usr']
  foreach folder : ['include', 'extras/Debugger/include', 'targets/x86_64-linux/include']
    header_folders += root / folder
  endforeach
endforeach
cuda_args = []
foreach header : ['cudadebugger.h', 'cuda.h']
  found = ''
  foreach folder : header_folders
    if found == '' and fs.is_file(folder / header)
      found = folder
    endif
  endforeach
  if found == ''
    error(header + ' was not found. Install the CUDA Toolkit with cuda-gdb, pass ' +
          '-Dtoolkit_headers=FOLDER, or let scripts/build fetch it.')
  elif found != '/usr/include'
    cuda_args += '-isystem' + found
  endif
endforeach
cuda_headers = declare_dependency(compile_args: cuda_args)

threads = dependency('threads')
dl = cc.find_library('dl', required: false)
jansson = dependency('jansson', version: '>=2.12')
libevent = dependency('libevent_core', version: '>=2.1')
libelf = dependency('libelf')
zstd = dependency('libzstd', version: '>=1.4')
libmd = dependency('libmd')
xxhash = dependency('libxxhash', version: '>=0.8').partial_dependency(compile_args: true)
demangler = declare_dependency(link_args: '-l:libstdc++.so.6')

# The helper programs are found relative to the ones that users start. A wheel has the same layout
# as any installation: meson-python puts what lies under datadir at the root of the environment.
is_wheel = get_option('wheel')
bin_dir = is_wheel ? get_option('datadir') / 'bin' : get_option('bindir')
private_dir = (is_wheel ? get_option('datadir') / 'libexec' : get_option('libexecdir')) / 'cudalive'
share_dir = is_wheel ? get_option('datadir') / 'share' : get_option('datadir')

# An installation must outlive the clone, so it gets copies of the programs that scripts/build has
# fetched into .deps. The build folder only lists where they are. A wheel names no build folder.
tool_folders = []
fetched_folders = []
foreach folder : get_option('toolkit_programs') + (nvcc.found() ? [fs.parent(nvcc.full_path())] : [])
  if is_wheel
    continue
  elif folder.contains('/.deps/')
    fetched_folders += folder
  else
    tool_folders += folder
  endif
endforeach
foreach folder : fetched_folders
  foreach tool : ['cuobjdump', 'nvdisasm', 'nvlink', 'ptxas']
    if fs.is_file(folder / tool)
      install_data(run_command('realpath', folder / tool, check: true).stdout().strip(),
        rename: tool, install_dir: private_dir / 'toolkit', install_mode: 'rwxr-xr-x')
    endif
  endforeach
endforeach
configure_file(output: 'fetched-folders', command: ['echo', ':'.join(fetched_folders)], capture: true)

configure_file(output: 'config.h', configuration: {
  'CUDALIVE_VERSION': '"@0@"'.format(meson.project_version()),
  'TOOL_FOLDERS': '"@0@"'.format(':'.join(tool_folders)),
  'BIN_TO_PRIVATE_DIR': '"@0@"'.format(run_command('realpath', '--canonicalize-missing',
    '--no-symlinks', '--relative-to', get_option('prefix') / bin_dir,
    get_option('prefix') / private_dir, check: true).stdout().strip()),
})
includes = include_directories('.', 'daemon')

subdir('daemon')
subdir('proto')
subdir('daemon/methods')
subdir('client')
install_data('docs/man/cudaliv.1', 'docs/man/cudalived.1',
  install_dir: is_wheel ? share_dir / 'man/man1' : get_option('mandir') / 'man1')
install_data('LICENSE', install_dir: share_dir / 'doc/cudalive')
if is_wheel
  install_subdir('client/python/cudalive', exclude_directories: '__pycache__',
    install_dir: import('python').find_installation().get_install_dir())
endif

# Declared here, so that they lie side by side in the build folder.
cudaliv = executable('cudaliv', client_sources, dependencies: proto,
  install: true, install_dir: bin_dir)
cudalived = executable('cudalived', server_sources, dependencies: [methods, libevent],
  install: true, install_dir: bin_dir)
executable('cudalive-worker', worker_sources, dependencies: [base, cuda_headers, dl],
  link_args: '-Wl,--export-dynamic', install: true, install_dir: private_dir)
executable('cudalive-gpu', gpu_sources, dependencies: [base, cuda_headers, dl],
  install: true, install_dir: private_dir)
executable('cudalive-sandbox', sandbox_sources, dependencies: [capture, cuda_headers, dl],
  install: true, install_dir: private_dir)
executable('cudalive-nvrtc', 'daemon/nvrtc/main.c', dependencies: [base, dl],
  install: true, install_dir: private_dir)
configure_file(input: 'daemon/sass/samples.cu', output: 'samples.cu', copy: true,
  install_dir: private_dir)
configure_file(input: 'daemon/prober/hook.cuh', output: 'hook.cuh', copy: true,
  install_dir: private_dir)
shared_library('cudalive-attachable', attachable_sources, dependencies: [threads, dl],
  include_directories: includes, gnu_symbol_visibility: 'hidden',
  override_options: 'b_sanitize=none', install: true, install_dir: private_dir)
# No sanitizer may get into a target, and no check that ends it.
shared_module('cudalive-agent', agent_sources, include_directories: includes,
  dependencies: cuda_headers, gnu_symbol_visibility: 'hidden',
  c_args: ['-U_FORTIFY_SOURCE', '-fno-stack-protector'],
  link_args: agent_link_args, link_depends: glibc_stubs,
  override_options: 'b_sanitize=none', install: true, install_dir: private_dir)

cmocka = dependency('cmocka', required: get_option('tests'))
if get_option('tests').require(nvcc.found(), error_message: 'they need nvcc').allowed() and cmocka.found()
  subdir('tests')
  subdir('examples/scale')
  subdir('examples/tuning')
endif
