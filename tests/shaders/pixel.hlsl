#include "common.hlsli"

cbuffer Settings { int layerCount; }

float4 main(float2 place : PLACE) : SV_Target {
    float glow = layers(place.x, layerCount) * GAIN;
    if (glow > 4) {
        discard;
    }
    return float4(glow, soften(place.y, 0.25), 0, 1);
}
