# The agent must load under any glibc from 2.28 on, whichever it was built with. So it names glibc's
# libraries through empty stand-ins, and asks for no version of any symbol.
glibc_stubs = []
foreach library : [['c', '6'], ['dl', '2'], ['pthread', '0']]
  glibc_stubs += shared_module('stub-' + library[0], 'glibc_stub.c',
    link_args: ['-nostdlib', '-Wl,-soname,lib@0@.so.@1@'.format(library[0], library[1])],
    override_options: 'b_sanitize=none')
endforeach
agent_link_args = ['-nostdlib', '-Wl,--entry=cudalive_agent_open', '-Wl,--no-as-needed']
foreach stub : glibc_stubs
  agent_link_args += stub.full_path()
endforeach
agent_sources = cuda_sources + files('hooks/arrivals.c', 'hooks/detour.c', 'hooks/functions.c',
  'hooks/gates.c', 'hooks/graph.c', 'hooks/graph_nodes.c', 'hooks/graph_timing.c', 'hooks/graphs.c',
  'hooks/capture.c', 'hooks/frees.c', 'hooks/graph_capture.c', 'hooks/mappings.c', 'service/capturer.c',
  'hooks/laps.c', 'hooks/launches.c', 'hooks/recording.c', 'service/allocations.c', 'service/cupti.c',
  'service/recorder.c',
  'hooks/pause.c', 'hooks/rules.c', 'service/code.c', 'service/context.c', 'service/job.c', 'service/dispatch.c',
  'service/kernel.c', 'service/launches.c', 'service/main.c', 'service/memory.c', 'service/rules.c',
  'service/runtime.c')
