from ..service.extensions import Extension


class Retention(Extension):
    pass
