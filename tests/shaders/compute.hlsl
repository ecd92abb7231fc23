#include "common.hlsli"

RWStructuredBuffer<float> results;
groupshared uint arrivals;
groupshared float shares[8];

[numthreads(8, 1, 1)]
void main(uint thread : SV_GroupIndex) {
    uint earlier;
    InterlockedAdd(arrivals, 1, earlier);
    InterlockedCompareExchange(arrivals, 8, 0, earlier);
    shares[thread] = soften(earlier, 0.75);
    GroupMemoryBarrierWithGroupSync();
    switch (thread) {
    case 0: results[0] = shares[7]; break;
    case 3: results[1] = layers(shares[2], earlier); break;
    }
}
