"""A trained model as an ONNX graph or an SQL query. Start at `pipeline.py`.

Each encoder and model is written once, in the operations of `operations.py`. `onnx_graph.py` and `sql_query.py` each
translate those, and know nothing of models.
"""
