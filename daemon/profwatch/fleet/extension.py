from ..service.extensions import Extension


class Fleet(Extension):
    pass
