// Shop fires shop:order-placed through cgo, which cannot call a macro by itself.
package main

/*
#include "shop.h"

static void order(int quantity) { SHOP_ORDER_PLACED("tea", quantity); }
*/
import "C"

func main() {
	C.order(3)
}
