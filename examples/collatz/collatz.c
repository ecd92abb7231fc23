/* Finds the longest Collatz chain below a limit, which is 300 unless it is given. It calls no library. */

typedef unsigned long long number;

static number step(number value) { return value % 2 == 0 ? value / 2 : 3 * value + 1; }

__attribute__((noinline)) int chain_length(number value) {
    int length = 1;
    for (; value != 1; length++) {
        value = step(value);
    }
    return length;
}

int main(int count, char **words) {
    number limit = count > 1 ? 0 : 300;
    for (const char *digit = count > 1 ? words[1] : ""; *digit != 0; digit++) {
        limit = 10 * limit + (*digit - '0');
    }
    int longest = 0;
    for (number start = 1; start < limit; start++) {
        const int length = chain_length(start);
        longest = length > longest ? length : longest;
    }
    return longest == 0;
}
