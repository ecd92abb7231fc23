float soften(float value, float amount) {
    float bent = value * value;
    return lerp(value, bent, amount);
}

float layers(float value, int count) {
    float sum = 0;
    for (int i = 0; i < count; i++) {
        sum += soften(value + i, 0.5);
    }
    return sum;
}
