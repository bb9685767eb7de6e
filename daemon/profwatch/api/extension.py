from ..service.extensions import Extension


class Api(Extension):
    pass
