"""A model whose graph, variable and asset all say which save it is."""

import os

import numpy as np

import headrace as hr


def save(folder, number, scratch, size=1):
    (words := scratch / "words.txt").write_text("".join(f"{x}\n" for x in range(number, -1, -1)))
    model = hr.Module()
    model.weights = hr.Variable(np.full(size, number))
    lines = hr.lookup.TextFileInitializer(str(words), hr.string, -2, hr.int64, -1)
    model.table = hr.lookup.StaticHashTable(lines, -1)

    def run(word):
        found = [hr.constant(number, hr.int64), model.weights[-1], model.table.lookup(word)]
        return {"numbers": hr.stack(found)}

    model.run = hr.function(run, [hr.TensorSpec([], hr.string)], autograph=False)
    hr.saved_model.save(model, folder)


def numbers(path):
    return set(hr.load(path)("0")["numbers"].numpy().tolist())


def numbers_of_object(library, folder):
    model = library.saved_model.load(os.fspath(folder))
    return set(model.run(library.constant("0"))["numbers"].numpy().tolist())


def copy_down(folder, target):
    for top, _, names in hr.io.gfile.walk(folder):
        os.makedirs(inner := f"{target}/{top.removeprefix(folder)}", exist_ok=True)
        for name in names:
            hr.io.gfile.copy(f"{top}/{name}", f"{inner}/{name}")
    return target


def write(path, data=b"asdf"):
    with hr.io.gfile.GFile(path, "wb") as file:
        file.write(data)
    return path


def read(path):
    with hr.io.gfile.GFile(path, "rb") as file:
        return file.read()
