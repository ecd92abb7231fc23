project('shop', 'c')

header = custom_target(
  input: 'shop.d',
  output: 'shop.h',
  command: [find_program('dtrace', native: true), '-h', '-s', '@INPUT@', '-o', '@OUTPUT@'],
)
executable('shop', 'shop.c', header)
