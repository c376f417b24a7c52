capture = declare_dependency(
  link_with: static_library('capture', 'capture.c', 'file.c', dependencies: [base, zstd]),
  dependencies: [base, zstd])
