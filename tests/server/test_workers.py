import asyncio

from mien.server.budget import Budget
from mien.server.workers import BUSY_FROM, Workers


def test_each_of_a_crowd_of_requests_gets_its_own_result_or_error():
    invert = Workers(1, Budget(1))(lambda number: 1 / number)

    async def crowd():
        return await asyncio.gather(
            *(invert(number=number) for number in range(5 * BUSY_FROM, -1, -1)), return_exceptions=True
        )

    *results, error = asyncio.run(crowd())
    assert results == [1 / number for number in range(5 * BUSY_FROM, 0, -1)]
    assert isinstance(error, ZeroDivisionError)
