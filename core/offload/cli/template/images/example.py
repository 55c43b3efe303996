from pathlib import Path

import numpy as np

import offload as ol

program = ol.load(Path(__file__).with_name("example.acme"))  # the image chooses the backend
x, y = np.ones((2, 5), np.float32)
program["saxpy"].over(len(x))(np.float32(2), x, y)
print(program.device, y)
