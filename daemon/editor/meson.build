editor = declare_dependency(
  link_with: static_library('editor',
    'aim.c', 'align.c', 'context.c', 'flatten.c', 'hazards.c', 'layout.c', 'listing.c', 'outline.c',
    'pairing.c', 'positions.c', 'revise.c', 'revision.c', 'rewrite.c', 'seating.c', 'timing.c',
    'unpack.c', 'usage.c',
    dependencies: sass),
  dependencies: sass)
