#include "common.hlsli"

struct Payload { float weight; };
RWStructuredBuffer<float> results;

export float exported(float value) {
    return soften(value, 0.125);
}

[shader("raygeneration")]
void start() {
    results[0] = layers(results[1], DispatchRaysIndex().x);
}

[shader("miss")]
void missed(inout Payload payload) {
    payload.weight = soften(payload.weight, 2);
}
