foreach name : ['text', 'engine', 'fuzz', 'host_changes', 'shape', 'reshape']
  test(name, executable('test_' + name, 'test_@0@.c'.format(name), 'memory_backend.c',
    c_args: '-DPROGRAMS="@0@"'.format(meson.project_build_root() / 'tests/programs'),
    dependencies: [methods, cmocka]), depends: modules, timeout: 300)
endforeach
executable('print_gate', 'print_gate.c', dependencies: engine)
