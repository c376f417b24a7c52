# Hidden from users' loaders: only LD_LIBRARY_PATH leads to these folders.
sim_sources = files('access.c', 'attach.c', 'client.c', 'client_code.c', 'client_data.c',
  'client_sockets.c', 'client_state.c', 'contexts.c', 'cupti.c', 'executables.c', 'execute.c',
  'functions.c', 'gpu.c', 'graphs.c',
  'identity.c', 'launches.c', 'loader.c', 'machine.c', 'mappings.c', 'modules.c', 'nodes.c',
  'pool.c', 'streams.c', 'tools.c')
sim_args = ['-DPTXAS="@0@"'.format(fs.parent(nvcc.full_path()) / 'ptxas')]
sim_options = {
  'include_directories': includes,
  'dependencies': [cuda_headers, threads],
  'link_args': '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  'soversion': '1',
}
sim = shared_library('cuda', sim_sources, c_args: sim_args, kwargs: sim_options)
shared_library('cupti', 'cupti_library.c', include_directories: includes, link_with: sim,
  soversion: '13')
shared_library('cudadebugger', 'debugger.c', soversion: '1')
shared_library('nvidia-ml', 'nvml.c', 'identity.c', 'machine.c', include_directories: includes,
  dependencies: [cuda_headers, threads],  soversion: '1')
subdir('descriptor')
