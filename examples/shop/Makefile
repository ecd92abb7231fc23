shop: shop.c shop.h
	$(CC) $(CFLAGS) $(LDFLAGS) shop.c -o $@

shop.h: shop.d
	dtrace -h -s shop.d -o $@
