client_sources = files(
  'actions.c', 'arguments.c', 'commands.c', 'daemon.c', 'edit.c', 'export.c', 'group.c', 'help.c',
  'input.c', 'interrupt.c', 'main.c', 'print.c', 'print_code.c', 'print_findings.c', 'print_probes.c',
  'print_state.c',
  'print_targets.c', 'print_times.c', 'print_trials.c', 'probe.c', 'replace.c', 'run.c', 'sass.c', 'top.c',
  'trial.c', 'watch.c')
attachable_sources = files('attachable.c', 'startup.c', '../daemon/agent/hooks/detour.c')

install_data('completion/cudaliv.bash', rename: 'cudaliv',
  install_dir: share_dir / 'bash-completion/completions')
install_data('completion/_cudaliv', install_dir: share_dir / 'zsh/site-functions')
