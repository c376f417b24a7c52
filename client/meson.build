client_sources = files(
  'commands/actions.c', 'commands/edit.c', 'commands/export.c', 'commands/group.c',
  'commands/probe.c', 'commands/replace.c', 'print/replacements.c', 'commands/run.c', 'commands/sass.c', 'commands/top.c',
  'commands/trial.c', 'commands/watch.c', 'invocation.c', 'main.c', 'parse/arguments.c',
  'parse/help.c', 'parse/table.c', 'print/code.c', 'print/findings.c', 'print/print.c',
  'print/probes.c', 'print/state.c', 'print/targets.c', 'print/times.c', 'print/trials.c',
  'rpc/daemon.c', 'rpc/input.c', 'rpc/interrupt.c')
attachable_sources = files('preload/attachable.c', 'preload/startup.c', '../daemon/agent/hooks/detour.c')

install_data('completion/cudaliv.bash', rename: 'cudaliv',
  install_dir: share_dir / 'bash-completion/completions')
install_data('completion/_cudaliv', install_dir: share_dir / 'zsh/site-functions')
