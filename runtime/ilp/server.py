"""A script that answers calls of `scipy.optimize.milp` on the connection named by its argument."""

import os
import queue
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any


def serve(connection: Connection) -> None:
    from scipy.optimize import milp
    from scipy.sparse import csc_array

    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                calls.put(connection.recv())
        finally:
            os._exit(0)  # the caller has gone, so a search is not worth finishing

    threading.Thread(target=listen, daemon=True).start()
    while True:
        costs, entries, low, high, arguments = calls.get()
        matrix = csc_array(entries, shape=(len(low), len(costs)))
        matrix.eliminate_zeros()
        connection.send(dict(milp(costs, constraints=(matrix, low, high), **arguments)))
        del costs, entries, matrix


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
