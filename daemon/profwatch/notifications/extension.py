from ..service.extensions import Extension


class Notifications(Extension):
    pass
