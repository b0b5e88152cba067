"""The progress bar."""

from tqdm.std import TqdmDefaultWriteLock, tqdm


class Bar(tqdm):
    """Without tqdm's semaphore, which from Python 3.14 a killed process leaves behind."""

    _lock = TqdmDefaultWriteLock.th_lock
