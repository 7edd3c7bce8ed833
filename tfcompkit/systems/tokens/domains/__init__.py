"""Where do sharding domains meet?"""
