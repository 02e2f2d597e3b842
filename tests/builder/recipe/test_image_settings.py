from builder.matrix.cells import Base, Cell
from builder.recipe.image_settings import variables


def test_only_an_image_without_a_compiler_keeps_eager_calls_from_triton():
    def switch(**fields):
        cell = Cell("cell", Base("b", "b", "b"), "2.14", "cu130", "3.11", **fields)
        return variables(cell).get("TORCH_DISABLE_NATIVE_JIT")

    assert (switch(), switch(compiler=False)) == (None, "1")
