# Each uses only those before it.
subdir('base')
subdir('capture')
subdir('cubin')
subdir('backend')
subdir('sass')
subdir('compiler')
subdir('engine')
subdir('editor')
subdir('linker')
subdir('inspector')
subdir('prober')
subdir('timer')
subdir('finder')
subdir('trial')
subdir('change')

server_sources = files('server/connections.c', 'server/listener.c', 'server/main.c')
worker_sources = files(
  'worker/arena.c', 'worker/borrow.c', 'worker/boundary.c', 'worker/calls.c', 'worker/checks.c', 'worker/claim.c',
  'worker/context.c', 'worker/exit_handlers.c', 'worker/fault.c',
  'worker/connection.c', 'worker/gpu_lock.c', 'worker/gpus.c',
  'worker/guard.c', 'worker/health.c', 'worker/inject.c', 'worker/launch.c', 'worker/libcuda.c',
  'worker/loaded.c', 'worker/main.c', 'worker/memory.c', 'worker/process.c', 'worker/requests.c',
  'worker/resident.c', 'worker/rm_send.c', 'worker/hold.c', 'worker/session.c', 'worker/stragglers.c',
  'worker/subscriber.c', 'worker/timeout.c', 'worker/transaction.c', 'worker/warps.c')
cuda_sources = files('cuda/calls.c', 'cuda/kernels.c', 'cuda/executable.c', 'cuda/pages.c', 'cuda/shape.c',
  'cuda/twin.c')
gpu_sources = cuda_sources + files('cuda/walk.c', 'gpu/graphs.c', 'gpu/learn.c', 'gpu/main.c',
  'gpu/prove.c', 'gpu/samples.c')
sandbox_sources = cuda_sources + files('sandbox/kernel.c', 'sandbox/main.c', 'sandbox/replay.c',
  'sandbox/runs.c', 'sandbox/space.c')
subdir('agent')
subdir('triton')

# The unit needs the daemon's absolute path, which a wheel does not have.
if not is_wheel
  configure_file(input: 'cudalived.service.in', output: 'cudalived.service',
    configuration: {'BINDIR': get_option('prefix') / bin_dir}, install_dir: 'lib/systemd/user')
endif
