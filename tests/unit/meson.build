foreach name : ['text', 'engine', 'fuzz', 'host_changes', 'shape', 'reshape', 'stamp_log']
  test(name, executable('test_' + name, 'test_@0@.c'.format(name), 'memory_backend.c',
    c_args: '-DPROGRAMS="@0@"'.format(meson.project_build_root() / 'tests/programs'),
    dependencies: [methods, cmocka]), depends: modules, timeout: 300)
endforeach
executable('print_gate', 'print_gate.c', dependencies: engine)

# The agent finds the test double's functions among this program's own exports.
agent_rules_sources = agent_sources + files('table_driver.c', 'test_agent_rules.c')
agent_rules_options = {
  'include_directories': includes,
  'dependencies': [cmocka, cuda_headers, dl, threads],
  'export_dynamic': true,
}
test('agent_rules', executable('test_agent_rules', agent_rules_sources, kwargs: agent_rules_options))
if cc.has_multi_link_arguments('-fsanitize=thread')
  executable('test_agent_rules_tsan', agent_rules_sources, c_args: '-fsanitize=thread',
    link_args: '-fsanitize=thread', override_options: 'b_sanitize=none', kwargs: agent_rules_options)
endif
