# The simulated driver as drivers from 590 on attach.
shared_library('cuda', sim_sources, c_args: sim_args + '-DDESCRIPTOR_ATTACH', kwargs: sim_options)
