cubin_needs = [base, libelf, libmd, demangler]
cubin = declare_dependency(
  link_with: static_library('cubin',
    'cubin.c', 'cubin_edit.c', 'digest.c', 'encode.c', 'mangling.c', 'object.c', 'relocation.c',
    dependencies: cubin_needs),
  dependencies: cubin_needs)
