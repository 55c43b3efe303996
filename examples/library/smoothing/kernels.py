"""The source of kernels.fat. The library never imports it."""

import offload as ol


@ol.kernel
def moving_mean(signal: ol.Array1D[ol.f32], width: ol.i32, out: ol.Array1D[ol.f32]) -> None:
    start = ol.global_id()
    total = ol.f32(0)
    for offset in range(width):
        total += signal[start + offset]
    out[start] = total / ol.f32(width)
