#include "shop.h"

static volatile int stock = 5;

static void take(const char *item, int quantity) {
    SHOP_ORDER_PLACED(item, quantity);
    stock -= quantity;
}

__attribute__((noinline)) int order(const char *item, int quantity) {
    if (quantity <= stock) {
        take(item, quantity);
        return 1;
    }
    if (SHOP_OUT_OF_STOCK_ENABLED())
        SHOP_OUT_OF_STOCK(item);
    return 0;
}

int main(void) {
    return order("tea", 3) + order("tea", 3) != 1;
}
