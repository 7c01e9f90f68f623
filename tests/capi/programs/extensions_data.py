from tests.capi.building import PROGRAMS, TENSORFLOW, output_of


def prepare(folder):
    for name in ("mirror", "scaling"):  # TensorFlow's headers for these are not valid C.
        flags = "-x", "c++", "-shared", "-fPIC", f"-I{TENSORFLOW}/include"
        output_of("g++", *flags, PROGRAMS / "plugins" / f"{name}.c", "-o", folder / f"{name}.so")
