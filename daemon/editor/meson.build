editor = declare_dependency(
  link_with: static_library('editor',
    'aim.c', 'align.c', 'budget.c', 'capsule.c', 'context.c', 'flatten.c', 'flow.c', 'fold.c', 'hazards.c',
    'latency.c', 'layout.c', 'listing.c', 'linear_listing.c', 'overwrites.c', 'pairing.c',
    'positions.c', 'reading.c', 'references.c',
    'revise.c', 'revision.c', 'rewrite.c', 'slot_map.c', 'timing.c', 'usage.c', 'wholeness.c',
    dependencies: [engine, sass]),
  dependencies: [engine, sass])
