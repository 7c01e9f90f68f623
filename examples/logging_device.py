"""A custom device that prints each op and each copy, and leaves the work to the CPU."""

from typing import Any

import headrace as hr

NAME = "/job:localhost/replica:0/task:0/device:LOGGING:0"


# The device's data for a tensor may be any object. Here it is just a tensor on the CPU.
def copy_in(tensor: hr.Tensor) -> hr.Tensor:
    print(f"copy in: {tensor.shape}")
    return tensor


def copy_out(data: hr.Tensor, target: str) -> hr.Tensor:
    print(f"copy out: {data.shape} to {target}")
    return data


def execute(op: Any) -> list[hr.Tensor]:
    print(f"{op.name}: {', '.join(str(each.shape) for each in op.inputs)}")
    return op.run(op.inputs, "/device:CPU:0")


with hr.extend.register_device(NAME, copy_in=copy_in, copy_out=copy_out, execute=execute):
    with hr.device(NAME):
        x = hr.constant([[1.0, 2.0], [3.0, 4.0]])
    total = hr.reduce_sum(x @ x)  # These ops follow their input to the device.
    print(f"total: {total.numpy()}")
