import numpy as np

import offload as ol


@ol.kernel
def sum_squares(values: ol.Array1D[ol.f32], total: ol.Array1D[ol.f32]) -> None:
    partial = ol.group_sum(values[ol.global_id()] ** 2)
    if ol.local_id() == 0:
        ol.atomic_add(total, 0, partial)


values, total = np.arange(8, dtype=np.float32), np.zeros(1, np.float32)
sum_squares.over(8, group=4, on="acme")(values, total)
print("compiled at the launch:", total)

program = ol.load(ol.build(sum_squares, "acme1"))  # the image chooses the backend
program["sum_squares"].over(8, group=4)(values, total)
print("and again from an image, on", program.device, total)
