proto = declare_dependency(
  link_with: static_library('proto', 'check.c', 'endpoint.c', 'jsonrpc.c', 'methods.c', 'openrpc.c',
    'patch_file.c',
    dependencies: [base, jansson]),
  dependencies: [base, jansson])
